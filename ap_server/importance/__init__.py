"""Allocating resource blocks by the importance of data.

Liu, Zeng, Tang and Chen, "Data-Importance Aware Radio Resource Allocation: Wireless Communication Helps
Machine Learning".
"""
