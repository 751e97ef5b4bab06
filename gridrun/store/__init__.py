"""The run folder: its manifest, its inputs, the parquet parts and the SQL views."""
