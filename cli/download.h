/* Downloading with libcurl, if this build has it. */
#ifndef CLI_DOWNLOAD_H
#define CLI_DOWNLOAD_H

#include <unspool/finder.h>

/* A usp_fetch_fn whose context points to a uint64_t. */
usp_status download_file(void *timeout_seconds, const char *url, usp_download *download,
                         usp_error *error);
void finish_downloads(void);

#endif
