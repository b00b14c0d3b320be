"""Reading what the user gave: widths, sides, values and conversions."""
