"""Substitution"""
