"""Tables of numbers as users save them: delimited text, Parquet and arrays."""
