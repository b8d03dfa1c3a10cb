"""Files, programs and processes of the machine that Hushkit runs on."""
