"""What the containers of docker-compose.yml run beside Hushkit's own commands."""
