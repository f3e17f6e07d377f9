"""Design a quantitative MRI scan, then turn it into maps with error bars."""
