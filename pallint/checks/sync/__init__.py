"""Semaphores and DMA."""
