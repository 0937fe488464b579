"""The lifelong benchmark, which learns research data sets in turn through real updates."""
