"""The policies that tell the scheduler what to measure next, and when to stop."""
