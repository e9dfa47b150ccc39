"""Helm"""
