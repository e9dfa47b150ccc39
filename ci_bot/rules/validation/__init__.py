"""Applying objects"""
