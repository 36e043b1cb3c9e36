"""Report in, blocks out: what the dashboard and every report format lay out."""
