"""Patches"""
