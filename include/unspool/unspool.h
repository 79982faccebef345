/* unspool: stack unwinding for profilers and crash tools.
 *
 * Conventions of the whole API:
 * - Addresses are 64 bits wide on every host. Strings and paths are UTF-8.
 * - Enums travel as fixed-width integers and only ever grow.
 * - A struct that begins with `size` can grow: zero it, then set `size` to its sizeof. Zero
 *   selects a field's default, and a NULL options pointer selects all of them.
 * - A function that can fail returns a usp_status and fills `error`, which may be NULL.
 * - Unless its comment says otherwise, a function is thread-safe but not async-signal-safe, and
 *   keeps no pointer that it was given. Functions that destroy or release accept NULL.
 */
#ifndef UNSPOOL_UNSPOOL_H
#define UNSPOOL_UNSPOOL_H

#include <unspool/details.h>
#include <unspool/escape.h>
#include <unspool/finder.h>
#include <unspool/heap.h>
#include <unspool/interpreted.h>
#include <unspool/jit.h>
#include <unspool/memory.h>
#include <unspool/module.h>
#include <unspool/pasted.h>
#include <unspool/print.h>
#include <unspool/profile.h>
#include <unspool/provider.h>
#include <unspool/registers.h>
#include <unspool/rules.h>
#include <unspool/runtime.h>
#include <unspool/sampler.h>
#include <unspool/samples.h>
#include <unspool/self.h>
#include <unspool/space.h>
#include <unspool/stack_table.h>
#include <unspool/status.h>
#include <unspool/symbols.h>
#include <unspool/target.h>
#include <unspool/version.h>
#include <unspool/walk.h>
#include <unspool/windows.h>

#endif
