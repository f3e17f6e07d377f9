"""From files to results. Python, the command and studies all call these functions."""
