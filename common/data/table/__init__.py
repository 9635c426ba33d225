"""Tables: CSV, workbooks and JSON, as rows of cells and as columns of numbers."""
