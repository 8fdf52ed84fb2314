"""The expiry: a schedule and a function that delete a trial's mapping at a set time, so that its billing stops."""
