"""Building"""
