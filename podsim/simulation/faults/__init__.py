"""Runs with timed faults.

Links change at once, and routes `reroute_time` later. A transfer is planned on the pod as the routes know it
when its first chip begins, just as if those faults had always been there. It keeps that schedule, and only
its routes and rates follow later changes.
"""
