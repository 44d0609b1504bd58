"""Laying named axes on the physical ones."""
