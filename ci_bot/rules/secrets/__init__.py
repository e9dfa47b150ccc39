"""Secrets"""
