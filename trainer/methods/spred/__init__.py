"""SPRED (Xu et al., ICCV 2025). Where the paper and its code differ, this follows the code."""
