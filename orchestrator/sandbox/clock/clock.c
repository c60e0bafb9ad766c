/* Moves the time of day for any process that preloads this library.
 *
 * Python, SQLite, Postgres and nearly all else ask the C library for the time, so this is the one place where they can
 * be made to agree. It adds an offset, which orch writes to a file as a number of microseconds. The file is read again
 * all the time, so the clock also moves for a process that is running, and for one that was forked long before.
 *
 * Only the time of day moves. Monotonic clocks are left alone, and a deadline that is given as a time of day has the
 * offset taken off again, so that every wait lasts as long as it should.
 *
 * It includes no header and is linked with no C library: one build then loads under glibc and musl of any age. The
 * types and constants below are the same on 64-bit Linux for x86 and for ARM.
 */

struct timespec { long seconds, nanoseconds; };
struct timeval { long seconds, microseconds; };
struct itimerspec { struct timespec interval, first; };
struct library_info { const char *path; void *base, *symbol_name, *symbol; };

enum { CLOCK_REALTIME = 0, CLOCK_MONOTONIC = 1, CLOCK_REALTIME_COARSE = 5, CLOCK_REALTIME_ALARM = 8, CLOCK_TAI = 11 };
enum { TIMER_ABSTIME = 1, TIME_UTC = 1, AT_FDCWD = -100, O_NONBLOCK = 04000, O_CLOEXEC = 02000000 };
#if defined(__x86_64__)
enum { SYS_read = 0, SYS_close = 3, SYS_nanosleep = 35, SYS_clock_gettime = 228, SYS_openat = 257 };
#elif defined(__aarch64__)
enum { SYS_openat = 56, SYS_close = 57, SYS_read = 63, SYS_nanosleep = 101, SYS_clock_gettime = 113 };
#endif

#define NULL ((void *)0)
#define RTLD_NEXT ((void *)-1)
#define MILLION 1000000L
#define BILLION 1000000000L
#define WEAK __attribute__((weak))
#define THREAD_LOCAL __thread __attribute__((tls_model("initial-exec")))

extern char **environ;
long syscall(long number, ...);
int *__errno_location(void);
int snprintf(char *text, unsigned long size, const char *format, ...);
long strtol(const char *text, char **end, int base);
unsigned long strlen(const char *text);
int strncmp(const char *first, const char *second, unsigned long length);
char *strrchr(const char *text, int character);
char *strstr(const char *text, const char *part);
char *getenv(const char *name);
int dladdr(const void *address, struct library_info *info);
void *dlsym(void *handle, const char *name);
WEAK void *dlvsym(void *handle, const char *name, const char *version);

/* These exist only in a Postgres server. */
WEAK extern unsigned int MyDatabaseId;
WEAK extern volatile unsigned int CritSectionCount;

/* The functions that this library stands in front of */

static void *find_next(const char *name) {
    /* Asked for no version, glibc before 2.36 gives an ancient pthread_cond_timedwait that does not fit the others. */
    void *found = dlvsym ? dlvsym(RTLD_NEXT, name, "GLIBC_2.3.2") : NULL;
    return found ? found : dlsym(RTLD_NEXT, name);
}

#define NEXT(name) ({ \
    static __typeof__(name) *found; \
    if (!found) found = find_next(#name); \
    found; \
})

/* These are found as the library loads. Looking one up can allocate, and takes a lock: an allocator may itself be asking
 * for the time, and a process that has just forked may take no lock. */
static int (*next_clock_gettime)(int, struct timespec *);
static int (*next_execve)(const char *, char *const *, char *const *);
static int (*next_execvpe)(const char *, char *const *, char *const *);
static const char *library_path;
static char offset_path[4096];

__attribute__((constructor)) static void load(void) {
    struct library_info info;
    if (dladdr(offset_path, &info) && strrchr(info.path, '/')) {
        library_path = info.path;
        int folder_length = strrchr(library_path, '/') - library_path;
        snprintf(offset_path, sizeof offset_path, "%.*s/offset", folder_length, library_path);
    }
    next_execve = dlsym(RTLD_NEXT, "execve");
    next_execvpe = dlsym(RTLD_NEXT, "execvpe");
    next_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
}

static int real_time(int clock, struct timespec *now) {
    return next_clock_gettime ? next_clock_gettime(clock, now) : syscall(SYS_clock_gettime, clock, now);
}

/* The offset */

#define FRESH_NANOSECONDS 20000 /* less than any message takes from orch, so no call sees the offset before a move */
#define MOST_READS 2000

static long last_offset;
static THREAD_LOCAL long own_offset, read_at;
static THREAD_LOCAL int wants_real_time;

/* While a thread checks a real server's certificate, it needs the real date. worker/clock.py calls this. */
void orch_use_real_time(int wanted) { wants_real_time = wanted; }

static long read_offset(const char *path) {
    char text[32];
    for (int reads = 0; reads < MOST_READS; reads++) {
        long file = syscall(SYS_openat, AT_FDCWD, path, O_NONBLOCK | O_CLOEXEC);
        if (file < 0) break;
        long length = syscall(SYS_read, file, text, sizeof text);
        syscall(SYS_close, file);
        if (length > 0 && text[length - 1] == '\n') {
            text[length - 1] = 0;
            return last_offset = strtol(text, NULL, 10);
        }
        struct timespec pause = {0, MILLION / 10}; /* it is being written */
        syscall(SYS_nanosleep, &pause, NULL);
    }
    return last_offset;
}

/* Each database of a Postgres server has its own offset, in its own folder. */
static long read_database_offset(void) {
    char path[48];
    snprintf(path, sizeof path, "base/%u/orch_clock", MyDatabaseId);
    return read_offset(path);
}

static long offset(void) {
    int in_postgres = &MyDatabaseId != NULL;
    if (wants_real_time || !next_clock_gettime) return 0;
    /* A commit gets its time in a critical section. That one stays real, as a standby delays by it for all databases. */
    if (in_postgres && (!MyDatabaseId || (&CritSectionCount && CritSectionCount))) return 0;

    struct timespec monotonic;
    real_time(CLOCK_MONOTONIC, &monotonic);
    long now = monotonic.seconds * BILLION + monotonic.nanoseconds;
    if (now - read_at > FRESH_NANOSECONDS) {
        int error = *__errno_location();
        own_offset = in_postgres ? read_database_offset() : read_offset(offset_path);
        read_at = now;
        *__errno_location() = error;
    }
    return own_offset;
}

static struct timespec moved(struct timespec time, long microseconds) {
    long nanoseconds = time.nanoseconds + microseconds % MILLION * 1000 + BILLION;
    return (struct timespec){time.seconds + microseconds / MILLION + nanoseconds / BILLION - 1, nanoseconds % BILLION};
}

static int tells_time_of_day(int clock) {
    return clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_REALTIME_ALARM || clock == CLOCK_TAI;
}

/* Telling the time */

int clock_gettime(int clock, struct timespec *now) {
    /* The coarse clock lags by a tick, and so would show the second before the one at which a lease starts. */
    int status = real_time(clock == CLOCK_REALTIME_COARSE ? CLOCK_REALTIME : clock, now);
    if (status == 0 && tells_time_of_day(clock)) *now = moved(*now, offset());
    return status;
}

static struct timespec time_of_day(void) {
    struct timespec now;
    real_time(CLOCK_REALTIME, &now);
    return moved(now, offset());
}

int gettimeofday(struct timeval *result, long *zone) {
    struct timespec now = time_of_day();
    if (result) *result = (struct timeval){now.seconds, now.nanoseconds / 1000};
    if (zone) *zone = 0;
    return 0;
}

/* A real server's certificate is valid around the real date. Only a process that has orch's proxy can reach one. */
static int checks_certificates(void *caller) {
    static const char *const names[] = {"libcrypto", "libssl", "libgnutls", "cygrpc", "bin/node"};
    struct library_info info;
    if (!getenv("HTTPS_PROXY") || !dladdr(caller, &info)) return 0;
    for (unsigned long index = 0; index < sizeof names / sizeof *names; index++) {
        if (strstr(info.path, names[index])) return 1;
    }
    return strncmp(info.path, "node", sizeof "node") == 0;
}

long time(long *result) {
    struct timespec now;
    real_time(CLOCK_REALTIME, &now);
    long seconds = checks_certificates(__builtin_return_address(0)) ? now.seconds : moved(now, offset()).seconds;
    if (result) *result = seconds;
    return seconds;
}

int timespec_get(struct timespec *result, int base) {
    if (base != TIME_UTC) return NEXT(timespec_get)(result, base);
    *result = time_of_day();
    return base;
}

/* Waiting until a deadline */

#define NEVER (1L << 40) /* seconds; a deadline beyond this stands for none, and moving it could overflow */

/* Return the deadline as the kernel has to get it, in `room` if it differs. */
static const struct timespec *real_deadline(int clock, const struct timespec *deadline, struct timespec *room) {
    if (!deadline || !tells_time_of_day(clock)) return deadline;
    if (deadline->seconds <= 0 || deadline->seconds > NEVER) return deadline;
    if (deadline->nanoseconds < 0 || deadline->nanoseconds >= BILLION) return deadline;
    *room = moved(*deadline, -offset());
    if (room->seconds <= 0) room->seconds = 1;
    return room;
}

/* A condition or a timer does not say which clock it uses. The monotonic one counts from the machine's start, and so is
 * far short of 1980, which is the earliest that orch sets. */
static int clock_of(const struct timespec *deadline) {
    struct timespec monotonic;
    real_time(CLOCK_MONOTONIC, &monotonic);
    long halfway = (monotonic.seconds + time_of_day().seconds) / 2;
    return deadline && deadline->seconds > halfway ? CLOCK_REALTIME : CLOCK_MONOTONIC;
}

#define ON(clock) real_deadline(clock, deadline, &(struct timespec){0, 0})
#define DEADLINE const struct timespec *deadline

#define TIMED_LOCK(name) \
    int name(void *lock, DEADLINE) { return NEXT(name)(lock, ON(CLOCK_REALTIME)); }
#define CLOCK_LOCK(name) \
    int name(void *lock, int clock, DEADLINE) { return NEXT(name)(lock, clock, ON(clock)); }
#define TIMED_PAIR(name, clock) \
    int name(void *first, void *second, DEADLINE) { return NEXT(name)(first, second, ON(clock)); }
#define CLOCK_PAIR(name) \
    int name(void *first, void *second, int clock, DEADLINE) { return NEXT(name)(first, second, clock, ON(clock)); }

TIMED_LOCK(sem_timedwait)
TIMED_LOCK(pthread_mutex_timedlock)
TIMED_LOCK(pthread_rwlock_timedrdlock)
TIMED_LOCK(pthread_rwlock_timedwrlock)
CLOCK_LOCK(sem_clockwait)
CLOCK_LOCK(pthread_mutex_clocklock)
CLOCK_LOCK(pthread_rwlock_clockrdlock)
CLOCK_LOCK(pthread_rwlock_clockwrlock)
TIMED_PAIR(pthread_cond_timedwait, clock_of(deadline))
TIMED_PAIR(pthread_timedjoin_np, CLOCK_REALTIME)
CLOCK_PAIR(pthread_cond_clockwait)
CLOCK_PAIR(pthread_clockjoin_np)

int clock_nanosleep(int clock, int flags, DEADLINE, struct timespec *left) {
    return NEXT(clock_nanosleep)(clock, flags, flags & TIMER_ABSTIME ? ON(clock) : deadline, left);
}

static struct itimerspec real_timer(int flags, struct itimerspec timer) {
    DEADLINE = &timer.first;
    if (flags & TIMER_ABSTIME) timer.first = *ON(clock_of(deadline));
    return timer;
}

int timerfd_settime(int file, int flags, const struct itimerspec *timer, struct itimerspec *before) {
    struct itimerspec real = real_timer(flags, *timer);
    return NEXT(timerfd_settime)(file, flags, &real, before);
}

/* Starting programs
 *
 * A program that gives its child an environment of its own, as MCP clients do, leaves out LD_PRELOAD. */

#define PRELOAD "LD_PRELOAD="
#define MOST_PRELOAD 8192

static int count(char *const *variables) {
    int number = 0;
    while (variables && variables[number]) number++;
    return number;
}

/* Return the variables with this library among those to preload. `copy` has room for two more than there are. */
static char *const *with_library(char *const *variables, char **copy, char *setting) {
    if (!library_path) return variables;
    const char *others = "";
    int copied = 0;
    for (char *const *variable = variables; variable && *variable; variable++) {
        if (strncmp(*variable, PRELOAD, strlen(PRELOAD)) == 0) {
            others = *variable + strlen(PRELOAD);
        } else {
            copy[copied++] = *variable;
        }
    }
    if (strstr(others, library_path)) return variables;
    snprintf(setting, MOST_PRELOAD, PRELOAD "%s%s%s", library_path, *others ? ":" : "", others);
    copy[copied++] = setting;
    copy[copied] = NULL;
    return copy;
}

int execve(const char *path, char *const *arguments, char *const *variables) {
    char *copy[count(variables) + 2], setting[MOST_PRELOAD];
    return (next_execve ? next_execve : NEXT(execve))(path, arguments, with_library(variables, copy, setting));
}

int execv(const char *path, char *const *arguments) { return execve(path, arguments, environ); }

int execvpe(const char *name, char *const *arguments, char *const *variables) {
    char *copy[count(variables) + 2], setting[MOST_PRELOAD];
    return (next_execvpe ? next_execvpe : NEXT(execvpe))(name, arguments, with_library(variables, copy, setting));
}

int execvp(const char *name, char *const *arguments) { return execvpe(name, arguments, environ); }

#define SPAWN(name) \
    int name(int *id, const char *path, void *actions, void *options, char *const *arguments, char *const *variables) { \
        char *copy[count(variables) + 2], setting[MOST_PRELOAD]; \
        return NEXT(name)(id, path, actions, options, arguments, with_library(variables, copy, setting)); \
    }

SPAWN(posix_spawn)
SPAWN(posix_spawnp)
