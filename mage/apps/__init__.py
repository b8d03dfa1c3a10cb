"""Programs written in MAGE's public language."""
