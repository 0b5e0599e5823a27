"""Schema, migrations and queries: the only SQL. Each module holds its tables and their queries."""
