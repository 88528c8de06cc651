"""Arrays of records, and fixed-size containers for compiled code."""
