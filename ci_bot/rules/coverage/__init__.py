"""What was not checked"""
