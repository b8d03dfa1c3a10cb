"""Running a plan. This is the only code of MAGE's that holds secrets."""
