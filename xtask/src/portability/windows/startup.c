// What Microsoft's C runtime links into every program, as far as Rust needs it.

int main(int argc, char **argv);
__declspec(dllimport) void exit(int status);

// Rust asks Windows for the arguments.
void mainCRTStartup(void) { exit(main(0, 0)); }

// Named by any code that uses floating point.
int _fltused;

// A panic is a C++ exception, whose type points here. It is never called through.
void *type_info_vtable[1];

// Thread-local storage. The linker sorts sections by name, so these enclose Rust's.
#define IN_SECTION(name) __attribute__((section(name), used))
IN_SECTION(".tls") static char tls_start;
IN_SECTION(".tls$ZZZ") static char tls_end;
IN_SECTION(".CRT$XLA") static void *const before_callbacks = 0;
IN_SECTION(".CRT$XLZ") static void *const after_callbacks = 0;
unsigned _tls_index;

// IMAGE_TLS_DIRECTORY64.
const struct {
    const void *start, *end, *index, *callbacks;
    unsigned zero_fill, characteristics;
} _tls_used = {&tls_start, &tls_end, &_tls_index, &before_callbacks + 1, 0, 0};
