/*
 * A directory that a run removes as it ends. The run locks it and then leaves a mark in it, so one
 * that has the mark and no lock is a dead run's, whichever namespace that was in.
 */
#ifndef RUNNER_OWNED_DIRECTORY_H
#define RUNNER_OWNED_DIRECTORY_H

#include <stdbool.h>

enum contents { ONLY_FIFOS, ANY_FILES };

/* Until the descriptor is closed. False if another run has it, or has just removed it. */
bool own_directory(int directory);
void remove_directory(const char *path, enum contents contents);
/* This user's, among those in the parent whose names have the prefix. */
void remove_abandoned_directories(const char *parent, const char *prefix, enum contents contents);

#endif
