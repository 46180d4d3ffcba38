"""Staff accounts: sign-in, user management and API tokens."""
