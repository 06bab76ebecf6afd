/* Keeps the families' probes and tables in step with the probed files: see runner/files/probed_changes.h. */
#ifndef LOADER_FILE_PROBES_H
#define LOADER_FILE_PROBES_H

#include "loader/user/file_guard.h"
#include "runner/files/probed_changes.h"

/*
 * Calls place() for each file of the manifest that has sites, and again, on another thread, for
 * each that takes its place. It gives its probes to guard_probe(). False after sp_refuse().
 */
bool keep_probes_in_files(bool (*has_sites)(u32 file),
			  bool (*place)(u32 file, int descriptor, struct file_guard *guard));

/* For a table of inodes: calls update() for each file now, and whenever one comes or goes. */
void keep_table_of_files(void (*update)(u32 file, int descriptor, bool is_attached));

extern const struct file_backend loader_file_backend;

#endif
