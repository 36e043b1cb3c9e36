"""Lines, tables, bars and plots as styled strips of terminal cells."""
