"""From files to each rank's trace, with the ranks' nodes matched up."""
