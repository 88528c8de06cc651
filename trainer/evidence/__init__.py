"""What is known of a newly trained model, and the report that shows it."""
