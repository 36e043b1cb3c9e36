"""How cases relate: budgets, derived series, composed models and expected ratios."""
