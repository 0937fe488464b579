"""The operations, one module each. Routes, commands and the scheduler all call these."""
