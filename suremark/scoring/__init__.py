"""From responses to results: the scorer, its confidence, its decision, and whole files at a time."""
