"""Pruning and ownership"""
