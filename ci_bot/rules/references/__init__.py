"""References"""
