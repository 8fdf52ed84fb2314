"""The vocabulary that all packages share: units, plans, profiles, AWS's limits and prices, and formats. No network."""
