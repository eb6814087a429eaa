"""Feeds a detector from several cameras and video files at once.

Each is decoded by a process of its own. In a thread, OpenCV could wait for a dead camera for ever, and hold up the
opening of the others meanwhile; and its libraries would print passwords, and NVIDIA's would print among the JSON.
"""
