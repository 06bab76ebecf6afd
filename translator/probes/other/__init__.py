"""The probes that are in no one's code: timers, samples, files, packets and the like."""
