"""Shop integration: the iframe and embed script, branding and analytics."""
