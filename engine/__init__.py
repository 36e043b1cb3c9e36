"""Everything that works without a screen: declaring, measuring, recording and analysing."""
