"""What every command shares: flags, messages, results and progress."""
