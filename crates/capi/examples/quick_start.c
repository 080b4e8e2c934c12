// A cast and a reduction on the default context.
#include <narrowcast.h>
#include <stdio.h>

int main(void) {
    const float values[] = {0.3f, -1.7f, 1000.0f, 2.0f, 5.0f, -8.0f};
    const int64_t shape[] = {2, 3}, rows_shape[] = {2, 1}, last_axis = -1;
    uint8_t codes[6];
    float maxima[2];

    const narrowcast_tensor x = {.data = values, .dtype = NARROWCAST_FLOAT, .rank = 2, .shape = shape};
    const narrowcast_output float8 = {codes, sizeof codes, NARROWCAST_FLOAT8E4M3FN, 0, 2, shape};
    const narrowcast_output rows = {maxima, sizeof maxima, NARROWCAST_FLOAT, 0, 2, rows_shape};

    if (narrowcast_cast(NULL, &x, NULL, &float8) != NARROWCAST_OK ||
        narrowcast_reduce_max(NULL, &x, &last_axis, 1, NULL, &rows) != NARROWCAST_OK) {
        fprintf(stderr, "%s\n", narrowcast_last_error());
        return 1;
    }
    printf("narrowcast %s on %s\n", narrowcast_version(), narrowcast_context_backend(NULL));
    printf("float8 %02X %02X %02X; row maxima %g %g\n", codes[0], codes[1], codes[2], maxima[0], maxima[1]);
    return 0;
}
