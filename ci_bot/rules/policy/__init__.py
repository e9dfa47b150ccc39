"""Policies and settings"""
