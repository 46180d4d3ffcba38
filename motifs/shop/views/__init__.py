"""Views for the embed script, branding, site settings and analytics."""
