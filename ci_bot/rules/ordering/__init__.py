"""Ordering"""
