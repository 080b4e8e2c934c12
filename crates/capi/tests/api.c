// Every function of the C API, with good arguments and with bad ones.
#define _POSIX_C_SOURCE 200112L  // for setenv
#include <fenv.h>
#include <math.h>
#include <narrowcast.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

static int passed, failed;

static void record(int ok, int line, const char *what) {
    if (!ok) printf("line %d: %s (last error: %s)\n", line, what, narrowcast_last_error());
    ++*(ok ? &passed : &failed);
}

#define CHECK(condition) record(condition, __LINE__, #condition)
#define OK(call) CHECK((call) == NARROWCAST_OK)
#define FAILS(call, status, words) CHECK((call) == (status) && strstr(narrowcast_last_error(), words))
#define SAME(array, type, ...) CHECK(!memcmp(array, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
#define DIMS(...) ((const int64_t[]){__VA_ARGS__})
#define RANK(...) (sizeof(DIMS(__VA_ARGS__)) / sizeof(int64_t))
#define IN(data, dtype, ...) ((narrowcast_tensor){data, dtype, 0, RANK(__VA_ARGS__), DIMS(__VA_ARGS__), NULL})
#define OUT(data, dtype, ...) ((narrowcast_output){data, sizeof data, dtype, 0, RANK(__VA_ARGS__), DIMS(__VA_ARGS__)})

static const float SIX[] = {1, -2, 3, 500, -INFINITY, 6};

static void operators(const narrowcast_context *context) {
    const narrowcast_tensor x = IN(SIX, NARROWCAST_FLOAT, 2, 3);
    uint8_t bytes[6], more[6];
    float floats[3];

    narrowcast_cast_options cast = NARROWCAST_CAST_OPTIONS_INIT;
    OK(narrowcast_cast(context, &x, &cast, &OUT(bytes, NARROWCAST_FLOAT8E4M3FN, 2, 3)));
    SAME(bytes, uint8_t, 0x38, 0xC0, 0x44, 0x7E, 0xFE, 0x4C);
    cast.saturate = 0;
    cast.round_mode = NARROWCAST_ROUND_DOWN;
    OK(narrowcast_cast(context, &x, &cast, &OUT(bytes, NARROWCAST_FLOAT8E8M0, 2, 3)));
    SAME(bytes, uint8_t, 127, 0xFF, 128, 135, 0xFF, 129);

    // The first row, backwards, twice.
    narrowcast_tensor strided = IN(SIX + 2, NARROWCAST_FLOAT, 2, 3);
    strided.strides = DIMS(0, -1);
    OK(narrowcast_cast(context, &strided, NULL, &OUT(bytes, NARROWCAST_INT4, 2, 3)));
    SAME(bytes, uint8_t, 0xE3, 0x31, 0x1E);

    narrowcast_output unpacked = OUT(more, NARROWCAST_INT4, 5);
    unpacked.flags = NARROWCAST_UNPACKED;
    OK(narrowcast_unpack(context, &IN(bytes, NARROWCAST_INT4, 5), &unpacked));
    SAME(more, uint8_t, 3, 0xE, 1, 3, 0xE);
    narrowcast_tensor codes = IN(more, NARROWCAST_INT4, 5);
    codes.flags = NARROWCAST_UNPACKED;
    OK(narrowcast_pack(context, &codes, &OUT(bytes, NARROWCAST_INT4, 5)));
    SAME(bytes, uint8_t, 0xE3, 0x31, 0x0E);

    narrowcast_is_inf_options is_inf = NARROWCAST_IS_INF_OPTIONS_INIT;
    OK(narrowcast_is_inf(context, &x, &is_inf, &OUT(bytes, NARROWCAST_BOOL, 2, 3)));
    SAME(bytes, uint8_t, 0, 0, 0, 0, 1, 0);
    OK(narrowcast_is_inf_mask(context, &x, NULL, bytes, 1));
    SAME(bytes, uint8_t, 0x10);
    is_inf.detect_negative = 0;
    OK(narrowcast_is_inf_mask(context, &x, &is_inf, bytes, 1));
    SAME(bytes, uint8_t, 0);

    OK(narrowcast_reduce_max(context, &x, DIMS(0), 1, NULL, &OUT(floats, NARROWCAST_FLOAT, 1, 3)));
    SAME(floats, float, 500, -2, 6);
    OK(narrowcast_reduce_max(context, &IN(NULL, NARROWCAST_FLOAT, 0), NULL, 0, NULL, &OUT(floats, NARROWCAST_FLOAT, 1)));
    SAME(floats, float, -INFINITY);

    narrowcast_split_options split = NARROWCAST_SPLIT_OPTIONS_INIT;
    split.axis = -1;
    const int32_t two = 2;
    const narrowcast_tensor every_two = {&two, NARROWCAST_INT32, 0, 0, NULL, NULL};
    float left[4], right[2];
    const narrowcast_output outs[] = {OUT(left, NARROWCAST_FLOAT, 2, 2), OUT(right, NARROWCAST_FLOAT, 2, 1)};
    OK(narrowcast_split_to_sequence_into(context, &x, &every_two, &split, outs, 2));
    SAME(left, float, 1, -2, 500, -INFINITY);
    SAME(right, float, 3, 6);

    narrowcast_tensor views[3];
    int64_t dims[2 * 2 * 3];
    split.keepdims = 0;
    OK(narrowcast_split_to_sequence_views(&strided, NULL, &split, views, 3, dims, 12));
    FAILS(narrowcast_split_to_sequence_views(&strided, NULL, &split, views, 3, dims, 11), NARROWCAST_BAD_SHAPE, "`dims`");
    CHECK(views[2].data == SIX && views[2].rank == 1 && views[2].shape[0] == 2 && views[2].strides[0] == 0);
    OK(narrowcast_cast(context, &views[1], NULL, &OUT(right, NARROWCAST_FLOAT, 2)));
    SAME(right, float, -2, -2);
}

static void inference(void) {
    const narrowcast_tensor x = IN(NULL, NARROWCAST_FLOAT16, 5, 3);
    narrowcast_spec spec, parts[2];
    size_t count;
    OK(narrowcast_infer_cast(&x, NARROWCAST_FLOAT6E2M3, &spec));
    CHECK(spec.dtype == 27 && spec.rank == 2 && spec.count == 15 && spec.bytes == 12);
    OK(narrowcast_infer_is_inf(&x, &spec));
    CHECK(spec.dtype == NARROWCAST_BOOL && spec.bytes == 15);
    OK(narrowcast_infer_reduce_max(&x, DIMS(-1), 1, NULL, &spec));
    SAME(spec.shape, int64_t, 5, 1);
    OK(narrowcast_infer_split_to_sequence(&x, NULL, NULL, NULL, 0, &count));
    CHECK(count == 5);
    OK(narrowcast_infer_split_to_sequence(&x, &IN(DIMS(0, 5), NARROWCAST_INT64, 2), NULL, parts, 2, &count));
    CHECK(count == 2 && parts[0].bytes == 0 && parts[1].bytes == 30);
}

static void append(void *all, size_t index, const char *text, size_t len) {
    CHECK(strlen(text) == len);
    sprintf((char *)all + strlen(all), "%zu=%s ", index, text);
}

static void strings(void) {
    char all[100] = "", text[] = "77";
    OK(narrowcast_cast_to_strings(NULL, &IN(SIX + 3, NARROWCAST_FLOAT, 2), append, all));
    CHECK(!strcmp(all, "0=500 1=-INF "));

    const narrowcast_string words[] = {{"1e2junk", 3}, {"x", 1}, {" -7 ", 4}, {"\xFF", 1}, {text, 2}};
    narrowcast_tensor every_other = IN(words, NARROWCAST_STRING, 2);
    every_other.strides = DIMS(2);
    int8_t numbers[2];
    OK(narrowcast_cast(NULL, &every_other, NULL, &OUT(numbers, NARROWCAST_INT8, 2)));
    SAME(numbers, int8_t, 100, -7);
    FAILS(narrowcast_cast(NULL, &IN(words, NARROWCAST_STRING, 2), NULL, &OUT(numbers, NARROWCAST_INT8, 2)),
          NARROWCAST_BAD_STRING, "\"x\" at index 1");
    FAILS(narrowcast_cast(NULL, &IN(words + 2, NARROWCAST_STRING, 2), NULL, &OUT(numbers, NARROWCAST_INT8, 2)),
          NARROWCAST_BAD_STRING, "index 1 is not UTF-8");
    FAILS(narrowcast_cast(NULL, &IN(words + 4, NARROWCAST_STRING, 1), NULL, &OUT(text, NARROWCAST_INT8, 1)),
          NARROWCAST_OVERLAP, "string 0");

    narrowcast_string first[1], second[1];
    const narrowcast_output outs[] = {OUT(first, NARROWCAST_STRING, 1), OUT(second, NARROWCAST_STRING, 1)};
    OK(narrowcast_split_to_sequence_into(NULL, &every_other, NULL, NULL, outs, 2));
    CHECK(second[0].data == words[2].data && second[0].len == 4);
    FAILS(narrowcast_cast(NULL, &IN(SIX, NARROWCAST_FLOAT, 1), NULL, outs), NARROWCAST_BAD_DTYPE, "cast_to_strings");
}

static void bad_arguments(void) {
    float buffer[6] = {9, 9, 9, 9, 9, 9};
    const narrowcast_tensor x = IN(SIX, NARROWCAST_FLOAT, 2, 3);
    const narrowcast_output out = OUT(buffer, NARROWCAST_FLOAT, 2, 3);
#define CAST_FAILS(input, status, words) FAILS(narrowcast_cast(NULL, input, NULL, &out), status, words)
    CAST_FAILS(NULL, NARROWCAST_BAD_POINTER, "`x` is null");
    CAST_FAILS(&IN(NULL, NARROWCAST_FLOAT, 2, 3), NARROWCAST_BAD_POINTER, "`data` is null");
    CAST_FAILS((&(narrowcast_tensor){SIX, NARROWCAST_FLOAT, 0, 2, NULL, NULL}), NARROWCAST_BAD_POINTER, "`shape`");
    CAST_FAILS((&(narrowcast_tensor){SIX, NARROWCAST_FLOAT, 0, SIZE_MAX, x.shape, NULL}), NARROWCAST_BAD_SHAPE, "rank");
    CAST_FAILS((&(narrowcast_tensor){SIX, NARROWCAST_FLOAT, 2, 2, x.shape, NULL}), NARROWCAST_BAD_ARGUMENT, "flags");
    CAST_FAILS((&(narrowcast_tensor){SIX, NARROWCAST_INT4, 0, 2, x.shape, DIMS(1, 2)}), NARROWCAST_BAD_SHAPE, "packed");
    CAST_FAILS((&(narrowcast_tensor){SIX, 1, 0, 2, x.shape, DIMS(INT64_MIN, INT64_MAX)}), NARROWCAST_BAD_SHAPE, "large");
    CAST_FAILS((&(narrowcast_tensor){SIX, 2, 0, 2, x.shape, DIMS(-(INT64_MAX / 2), 1)}), NARROWCAST_BAD_SHAPE, "address");
    CAST_FAILS(&IN(SIX, 99, 2, 3), NARROWCAST_BAD_DTYPE, "unknown dtype \"99\"");
    CAST_FAILS(&IN(SIX, NARROWCAST_FLOAT, -2, 3), NARROWCAST_BAD_SHAPE, "[-2, 3]");
    CAST_FAILS(&IN(SIX, NARROWCAST_FLOAT, INT64_MAX, 4), NARROWCAST_BAD_SHAPE, "too large");
    CAST_FAILS(&IN(SIX, NARROWCAST_FLOAT, 3, 2), NARROWCAST_BAD_SHAPE, "[3, 2]");
    CAST_FAILS(&IN(buffer + 4, NARROWCAST_INT8, 2, 3), NARROWCAST_OVERLAP, "overlap");
    FAILS(narrowcast_cast(NULL, &x, NULL, NULL), NARROWCAST_BAD_POINTER, "`out` is null");
    FAILS(narrowcast_cast(NULL, &x, NULL, &OUT(buffer, NARROWCAST_DOUBLE, 2, 3)), NARROWCAST_BAD_SHAPE, "needs 48");

    narrowcast_cast_options options = NARROWCAST_CAST_OPTIONS_INIT;
    options.round_mode = 3;
    FAILS(narrowcast_cast(NULL, &x, &options, &out), NARROWCAST_BAD_ARGUMENT, "round_mode");
    options.struct_size = 0;
    FAILS(narrowcast_cast(NULL, &x, &options, &out), NARROWCAST_BAD_ARGUMENT, "struct_size");

    FAILS(narrowcast_pack(NULL, &x, &out), NARROWCAST_BAD_ARGUMENT, "flags");
    FAILS(narrowcast_is_inf(NULL, &x, NULL, &out), NARROWCAST_BAD_DTYPE, "bool");
    FAILS(narrowcast_is_inf_mask(NULL, &x, NULL, NULL, 1), NARROWCAST_BAD_POINTER, "`mask`");
    FAILS(narrowcast_is_inf_mask(NULL, &IN(buffer, 1, 6), NULL, (uint8_t *)buffer, 1), NARROWCAST_OVERLAP, "`mask`");
    FAILS(narrowcast_reduce_max(NULL, &x, NULL, 1, NULL, &out), NARROWCAST_BAD_POINTER, "`axes`");
    FAILS(narrowcast_reduce_max(NULL, &x, DIMS(2), 1, NULL, &out), NARROWCAST_BAD_ARGUMENT, "axis 2");
    FAILS(narrowcast_infer_cast(&x, 0, &(narrowcast_spec){0}), NARROWCAST_BAD_DTYPE, "unknown");
    FAILS(narrowcast_infer_is_inf(&x, NULL), NARROWCAST_BAD_POINTER, "`result`");
    FAILS(narrowcast_cast_to_strings(NULL, &x, NULL, NULL), NARROWCAST_BAD_POINTER, "`sink`");

    const narrowcast_output twice[] = {OUT(buffer, NARROWCAST_FLOAT, 1, 3), OUT(buffer, NARROWCAST_FLOAT, 1, 3)};
    FAILS(narrowcast_split_to_sequence_into(NULL, &x, NULL, NULL, twice, 2), NARROWCAST_OVERLAP, "output 1");
    FAILS(narrowcast_split_to_sequence_into(NULL, &x, NULL, NULL, twice, 1), NARROWCAST_BAD_SHAPE, "2 outputs");
    FAILS(narrowcast_split_to_sequence_into(NULL, &x, &x, NULL, twice, 1), NARROWCAST_BAD_ARGUMENT, "`split`");
    FAILS(narrowcast_split_to_sequence_views(&x, NULL, NULL, NULL, 2, NULL, 99), NARROWCAST_BAD_POINTER, "`parts`");
    SAME(buffer, float, 9, 9, 9, 9, 9, 9);

    FAILS(narrowcast_context_new(NULL), NARROWCAST_BAD_POINTER, "`context`");
    FAILS(narrowcast_context_set_checked(NULL, 1), NARROWCAST_BAD_POINTER, "`context`");
    narrowcast_context_free(NULL);
}

static void other_reductions_and_tests(const narrowcast_context *context) {
    const float values[] = {1, NAN, -3, 2, INFINITY, -0.5f};
    const narrowcast_tensor x = IN(SIX, NARROWCAST_FLOAT, 2, 3), odd = IN(values, NARROWCAST_FLOAT, 6);
    float floats[2];
    uint8_t bytes[6];
    narrowcast_spec spec;
    OK(narrowcast_reduce_min(context, &x, DIMS(1), 1, NULL, &OUT(floats, NARROWCAST_FLOAT, 2, 1)));
    SAME(floats, float, -2, -INFINITY);
    OK(narrowcast_reduce_max_abs(context, &x, DIMS(1), 1, NULL, &OUT(floats, NARROWCAST_FLOAT, 2, 1)));
    SAME(floats, float, 3, INFINITY);
    OK(narrowcast_infer_reduce_min(&x, DIMS(0), 1, NULL, &spec));
    CHECK(spec.count == 3);
    FAILS(narrowcast_infer_reduce_max_abs(&IN(SIX, NARROWCAST_INT8, 2), NULL, 0, NULL, &spec), NARROWCAST_BAD_DTYPE,
          "float types");

    OK(narrowcast_is_nan(context, &odd, &OUT(bytes, NARROWCAST_BOOL, 6)));
    SAME(bytes, uint8_t, 0, 1, 0, 0, 0, 0);
    OK(narrowcast_is_nan_mask(context, &odd, bytes, 1));
    CHECK(bytes[0] == 2);
    OK(narrowcast_infer_is_nan(&odd, &spec));
    CHECK(spec.dtype == NARROWCAST_BOOL);

    narrowcast_statistics stats;
    OK(narrowcast_stats(context, &odd, &stats));
    CHECK(stats.nan_count == 1 && stats.pos_inf_count == 1 && stats.neg_inf_count == 0);
    CHECK(stats.first_non_finite == 1 && stats.min == -3 && stats.max == 2);
    OK(narrowcast_stats(context, &IN(NULL, NARROWCAST_FLOAT, 0), &stats));
    CHECK(stats.first_non_finite == -1 && isnan(stats.min));
}

// Two rows of 32, which both schemes hold exactly.
static void any_scheme(const narrowcast_context *context, const char *name, size_t expected_bytes) {
    float values[64], back[96];
    for (int index = 0; index < 64; index++) values[index] = index < 32 ? 1 : -3;
    const narrowcast_tensor x = IN(values, NARROWCAST_FLOAT, 2, 32);
    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT, joined = NARROWCAST_SCHEME_INIT;
    narrowcast_spec of_codes, of_scales, spec;
    OK(narrowcast_scheme_named(name, &scheme));
    OK(narrowcast_infer_quantize(&x, &scheme, &of_codes, &of_scales));

    uint8_t codes[72], scales[4], more_codes[72], more_scales[4];
    const int has_scales = of_scales.count > 0;
    const narrowcast_output code_room = {codes, sizeof codes, of_codes.dtype, 0, 2, of_codes.shape};
    const narrowcast_output scale_room = {scales, sizeof scales, of_scales.dtype, 0, of_scales.rank, of_scales.shape};
    const narrowcast_tensor importance = IN(values, NARROWCAST_FLOAT, 32);
    const narrowcast_status weighted =
        narrowcast_quantize_weighted(context, &x, &scheme, NULL, &importance, &code_room, &scale_room, NULL);
    CHECK(weighted == (has_scales ? NARROWCAST_BAD_ARGUMENT : NARROWCAST_OK));
    OK(narrowcast_quantize(context, &x, &scheme, NULL, &code_room, has_scales ? &scale_room : NULL, NULL));
    OK(narrowcast_fake_quantize(context, &x, &scheme, NULL, NULL, &OUT(back, NARROWCAST_FLOAT, 2, 32)));
    CHECK(!memcmp(back, values, sizeof values));

    const narrowcast_tensor stored[] = {{codes, of_codes.dtype, 0, 2, of_codes.shape, NULL},
                                        {scales, of_scales.dtype, 0, of_scales.rank, of_scales.shape, NULL}};
    narrowcast_quantized q = NARROWCAST_QUANTIZED_INIT;
    q.scheme = &scheme;
    q.codes = &stored[0];
    q.scales = has_scales ? &stored[1] : NULL;
    size_t nbytes = 0;
    OK(narrowcast_infer_dequantize_tensor(&q, NARROWCAST_FLOAT, &spec, &nbytes));
    CHECK(spec.rank == 2 && spec.shape[1] == 32 && spec.count == 64 && nbytes == expected_bytes);
    memset(back, 0, sizeof back);
    OK(narrowcast_dequantize_tensor(context, &q, &OUT(back, NARROWCAST_FLOAT, 2, 32)));
    CHECK(!memcmp(back, values, sizeof values));

    const narrowcast_tensor ids = IN(DIMS(1, 0, -1), NARROWCAST_INT64, 3);
    OK(narrowcast_infer_gather(&q, &ids, NARROWCAST_FLOAT, &spec));
    CHECK(spec.rank == 2 && spec.shape[0] == 3 && spec.bytes == sizeof back);
    OK(narrowcast_gather(context, &q, &ids, &OUT(back, NARROWCAST_FLOAT, 3, 32)));
    CHECK(back[31] == -3 && back[32] == 1 && back[95] == -3);
    FAILS(narrowcast_gather(context, &q, &IN(DIMS(2), NARROWCAST_INT64, 1), &OUT(back, NARROWCAST_FLOAT, 1, 32)),
          NARROWCAST_BAD_ARGUMENT, "index 2");

    const narrowcast_quantized parts[] = {q, q};
    narrowcast_spec all_codes, all_scales;
    OK(narrowcast_infer_concat_quantized(parts, 2, NULL, &joined, &all_codes, &all_scales));
    CHECK(!memcmp(&joined, &scheme, sizeof scheme) && all_codes.bytes == 2 * of_codes.bytes);
    const narrowcast_output rooms[] = {{more_codes, sizeof more_codes, all_codes.dtype, 0, 2, all_codes.shape},
                                       {more_scales, 4, all_scales.dtype, 0, all_scales.rank, all_scales.shape}};
    OK(narrowcast_concat_quantized(context, parts, 2, NULL, &rooms[0], has_scales ? &rooms[1] : NULL));
    CHECK(!memcmp(more_codes + of_codes.bytes, codes, of_codes.bytes));
    CHECK(!memcmp(more_scales + of_scales.bytes, scales, of_scales.bytes));
    q.struct_size = 0;
    FAILS(narrowcast_gather(context, &q, &ids, &OUT(back, NARROWCAST_FLOAT, 3, 32)), NARROWCAST_BAD_ARGUMENT, "struct_size");
}

static void global_scale(const narrowcast_context *context) {
    // The codes 1 and 6, under a scale of 3.
    const uint8_t pair = 0x72, three = 0x44;
    const narrowcast_tensor codes = IN(&pair, NARROWCAST_FLOAT4E2M1, 2), scales = IN(&three, NARROWCAST_FLOAT8E4M3FN, 1);
    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT;
    OK(narrowcast_scheme_named("nvfp4", &scheme));
    narrowcast_quantized q = {sizeof q, &scheme, &codes, &scales, 1, 7};
    float values[2];
    OK(narrowcast_dequantize_tensor(context, &q, &OUT(values, NARROWCAST_FLOAT, 2)));
    SAME(values, float, 3.0f / 7, 6 * (3.0f / 7));
    q.tensor_scale = 2;
    FAILS(narrowcast_dequantize_tensor(context, &q, &OUT(values, NARROWCAST_FLOAT, 2)), NARROWCAST_BAD_ARGUMENT, "global_scale");
}

static void packed_codes(const narrowcast_context *context) {
    const uint8_t codes[] = {1, 2, 3}, block[18] = {0x00, 0x38, 0x09};
    const narrowcast_tensor x = IN(codes, NARROWCAST_UINT8, 3);
    narrowcast_pack_options options = NARROWCAST_PACK_OPTIONS_INIT;
    narrowcast_spec spec;
    uint32_t word[1];
    uint8_t back[3];
    double values[32];

    CHECK(narrowcast_infer_pack_codes(&x, &options, NARROWCAST_UINT8, &spec) == NARROWCAST_BAD_ARGUMENT);
    options.bits = 5;
    OK(narrowcast_infer_pack_codes(&x, &options, NARROWCAST_UINT8, &spec));
    CHECK(spec.bytes == 2);
    OK(narrowcast_pack_codes(context, &x, &options, &OUT(word, NARROWCAST_UINT32, 1)));
    SAME(word, uint32_t, 3137);
    OK(narrowcast_infer_unpack_codes(&IN(word, NARROWCAST_UINT32, 1), 6, &options, &spec));
    CHECK(spec.dtype == NARROWCAST_UINT8 && spec.count == 6);
    OK(narrowcast_unpack_codes(context, &IN(word, NARROWCAST_UINT32, 1), &options, &OUT(back, NARROWCAST_UINT8, 3)));
    SAME(back, uint8_t, 1, 2, 3);
    options.bits = 1;
    CHECK(narrowcast_pack_codes(context, &x, &options, &OUT(word, NARROWCAST_UINT32, 1)) == NARROWCAST_BAD_ARGUMENT);
    CHECK(strstr(narrowcast_last_error(), "code 1 is 2") != NULL);

    const float one[] = {1};
    OK(narrowcast_bit_cast(context, &IN(one, NARROWCAST_FLOAT, 1), &OUT(word, NARROWCAST_UINT32, 1)));
    SAME(word, uint32_t, 0x3F800000);
    CHECK(narrowcast_infer_bit_cast(&x, NARROWCAST_FLOAT, &spec) == NARROWCAST_BAD_DTYPE);
    OK(narrowcast_dequantize_packed(
        context, &IN(block, NARROWCAST_UINT8, 18), NARROWCAST_GGUF_Q4_0, &OUT(values, NARROWCAST_DOUBLE, 1, 32)));
    CHECK(values[0] == 0.5 && values[31] == -4);
}

static void products(const narrowcast_context *context) {
    const int8_t codes[] = {1, 2, 3, -1, 0, 1};
    const float scales[] = {1, 0.5f}, values[] = {254, 3, -2}, added[] = {10, 20};
    const narrowcast_tensor x = IN(values, NARROWCAST_FLOAT, 1, 3), bias = IN(added, NARROWCAST_FLOAT, 2);
    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT;
    OK(narrowcast_scheme_named("int8-row", &scheme));
    const narrowcast_quantized q = {
        sizeof q, &scheme, &IN(codes, NARROWCAST_INT8, 2, 3), &IN(scales, NARROWCAST_FLOAT, 2, 1), 1, 0};
    narrowcast_prepared *w = NULL, *plain = NULL;
    narrowcast_prepared_description description;
    narrowcast_linear_options int8 = NARROWCAST_LINEAR_OPTIONS_INIT;
    narrowcast_spec spec;
    float y[3];

    OK(narrowcast_prepare(context, &q, &w));
    OK(narrowcast_prepared_describe(w, &description));
    CHECK(description.rows == 2 && description.columns == 3 && description.nbytes > 0);
    int8.activations = description.fastest_activations;
    OK(narrowcast_linear(context, &x, w, &bias, NULL, &OUT(y, NARROWCAST_FLOAT, 1, 2)));
    SAME(y, float, 264, -108);
    // In steps of 2, the 3 becomes 4.
    OK(narrowcast_linear(context, &x, w, NULL, &int8, &OUT(y, NARROWCAST_FLOAT, 1, 2)));
    SAME(y, float, 256, -128);
    OK(narrowcast_infer_linear(&x, w, &bias, NULL, &spec));
    CHECK(spec.dtype == NARROWCAST_FLOAT && spec.rank == 2 && spec.count == 2);
    const narrowcast_tensor last = IN(DIMS(-1), NARROWCAST_INT64, 1);
    OK(narrowcast_gather_prepared(context, w, &last, &OUT(y, NARROWCAST_FLOAT, 1, 3)));
    SAME(y, float, -0.5f, 0, 0.5f);
    OK(narrowcast_infer_gather_prepared(w, &last, NARROWCAST_FLOAT16, &spec));
    CHECK(spec.dtype == NARROWCAST_FLOAT16 && spec.count == 3);

    OK(narrowcast_prepare_plain(context, &x, &plain));
    OK(narrowcast_linear(context, &x, plain, NULL, NULL, &OUT(y, NARROWCAST_FLOAT, 1, 1)));
    SAME(y, float, 254 * 254 + 9 + 4);
    FAILS(narrowcast_infer_linear(&x, plain, NULL, &int8, &spec), NARROWCAST_BAD_ARGUMENT, "weights of float32");
    FAILS(narrowcast_infer_linear(&bias, w, NULL, NULL, &spec), NARROWCAST_BAD_SHAPE, "a last axis of 3");
    FAILS(narrowcast_infer_linear(&x, NULL, NULL, NULL, &spec), NARROWCAST_BAD_POINTER, "`w`");
    FAILS(narrowcast_prepare(context, &q, NULL), NARROWCAST_BAD_POINTER, "`prepared`");
    narrowcast_prepared_free(w);
    narrowcast_prepared_free(plain);
    narrowcast_prepared_free(NULL);
}

static void searches(const narrowcast_context *context) {
    const float values[] = {1, NAN, NAN, 4, -0.0f, 0};
    const narrowcast_tensor x = IN(values, NARROWCAST_FLOAT, 2, 3);
    int64_t indices[4];
    uint8_t bytes[2];
    float best[4];
    narrowcast_spec spec, index_spec;

    OK(narrowcast_arg_max(context, &x, NULL, &OUT(indices, NARROWCAST_INT64, 1, 3)));
    SAME(indices, int64_t, 1, 0, 0);
    narrowcast_arg_options arg = NARROWCAST_ARG_OPTIONS_INIT;
    arg.axis = -1;
    arg.keepdims = 0;
    OK(narrowcast_arg_min(context, &x, &arg, &OUT(bytes, NARROWCAST_UINT8, 2)));
    SAME(bytes, uint8_t, 1, 1);
    arg.select_last_index = 1;
    OK(narrowcast_arg_min(context, &x, &arg, &OUT(bytes, NARROWCAST_UINT8, 2)));
    SAME(bytes, uint8_t, 2, 2);
    OK(narrowcast_infer_arg_min(&x, &arg, &spec));
    CHECK(spec.dtype == NARROWCAST_INT64 && spec.rank == 1 && spec.count == 2);
    arg.index_dtype = NARROWCAST_UINT8;
    FAILS(narrowcast_infer_arg_max(&IN(NULL, NARROWCAST_FLOAT, 257), &arg, &spec), NARROWCAST_BAD_DTYPE, "257");
    FAILS(narrowcast_infer_arg_max(&IN(NULL, NARROWCAST_FLOAT, 2, 0), &arg, &spec), NARROWCAST_BAD_SHAPE, "[2, 0]");

    const narrowcast_tensor six = IN(SIX, NARROWCAST_FLOAT, 2, 3);
    const narrowcast_output top = OUT(best, NARROWCAST_FLOAT, 2, 2), places = OUT(indices, NARROWCAST_INT64, 2, 2);
    OK(narrowcast_top_k(context, &six, 2, NULL, &top, &places));
    SAME(best, float, 3, 1, 500, 6);
    SAME(indices, int64_t, 2, 0, 0, 2);
    narrowcast_top_k_options smallest = NARROWCAST_TOP_K_OPTIONS_INIT;
    smallest.largest = 0;
    OK(narrowcast_top_k(context, &six, 2, &smallest, &top, &places));
    FAILS(narrowcast_top_k(context, &six, 4, NULL, &top, &places), NARROWCAST_BAD_ARGUMENT, "k is 4");
    FAILS(narrowcast_top_k(context, &six, 2, NULL, &top, &OUT(best, NARROWCAST_INT32, 2, 2)), NARROWCAST_OVERLAP, "`indices`");
    SAME(best, float, -2, 1, -INFINITY, 6);
    OK(narrowcast_infer_top_k(&six, 0, NULL, &spec, &index_spec));
    CHECK(spec.dtype == NARROWCAST_FLOAT && index_spec.dtype == NARROWCAST_INT64 && spec.count == 0);
}

static void joins(const narrowcast_context *context) {
    const narrowcast_tensor parts[] = {IN(SIX, NARROWCAST_FLOAT, 2, 1), IN(SIX + 2, NARROWCAST_FLOAT, 2, 2)};
    float whole[6], front[4], back[2];
    narrowcast_spec spec;
    narrowcast_concat_options options = NARROWCAST_CONCAT_OPTIONS_INIT;
    FAILS(narrowcast_infer_concat(parts, 2, &options, &spec), NARROWCAST_BAD_SHAPE, "[2, 2]");
    FAILS(narrowcast_infer_concat(NULL, 2, &options, &spec), NARROWCAST_BAD_POINTER, "`parts`");
    options.axis = 1;
    OK(narrowcast_concat(context, parts, 2, &options, &OUT(whole, NARROWCAST_FLOAT, 2, 3)));
    SAME(whole, float, 1, 3, 500, -2, -INFINITY, 6);
    options.new_axis = 1;
    OK(narrowcast_infer_concat(parts, 1, &options, &spec));
    CHECK(spec.rank == 3);

    narrowcast_split_options halves = NARROWCAST_SPLIT_OPTIONS_INIT;
    halves.axis = 1;
    halves.num_outputs = 2;
    const narrowcast_output outs[] = {OUT(front, NARROWCAST_FLOAT, 2, 2), OUT(back, NARROWCAST_FLOAT, 2, 1)};
    OK(narrowcast_split_to_sequence_into(context, &IN(whole, NARROWCAST_FLOAT, 2, 3), NULL, &halves, outs, 2));
    SAME(front, float, 1, 3, -2, -INFINITY);
    SAME(back, float, 500, 6);

    // Three nibbles and one: the second part starts in the middle of a byte.
    const uint8_t nibbles[] = {0x21, 0x03};
    uint8_t joined[2];
    const narrowcast_tensor packed[] = {IN(nibbles, NARROWCAST_UINT4, 3), IN(nibbles, NARROWCAST_UINT4, 1)};
    OK(narrowcast_concat(context, packed, 2, NULL, &OUT(joined, NARROWCAST_UINT4, 4)));
    SAME(joined, uint8_t, 0x21, 0x13);
    OK(narrowcast_reduce_max(context, packed, NULL, 0, NULL, &OUT(joined, NARROWCAST_UINT4, 1)));
    CHECK(joined[0] == 3);
    OK(narrowcast_top_k(context, packed, 2, NULL, &OUT(joined, NARROWCAST_UINT4, 2), &OUT(front, NARROWCAST_INT32, 2)));
    CHECK(joined[0] == 0x23);

    // No row of this part is whole bytes, but each two rows are.
    const uint8_t cube[] = {0, 0, 0, 0x21, 0x43, 0x65, 0, 0, 0, 0x11, 0x22, 0x33};
    narrowcast_tensor part = IN(cube + 3, NARROWCAST_UINT4, 2, 2, 3);
    part.strides = DIMS(12, 3, 1);
    OK(narrowcast_cast(context, &part, NULL, &OUT(whole, NARROWCAST_UINT8, 2, 2, 3)));
    SAME(whole, uint8_t, 1, 2, 3, 4, 5, 6, 1, 1, 2, 2, 3, 3);
}

static void strided_outputs(const narrowcast_context *context) {
    const narrowcast_tensor x = IN(SIX, NARROWCAST_FLOAT, 2, 2);
    int16_t cache[] = {9, 9, 9, 9, 9, 9, 9, 9};
    narrowcast_output out = {cache + 2, 6 * sizeof *cache, NARROWCAST_INT16, NARROWCAST_STRIDED, 2, DIMS(2, 2, 4, 1)};
    OK(narrowcast_cast(context, &x, NULL, &out));
    SAME(cache, int16_t, 9, 9, 1, -2, 9, 9, 3, 500);
    out.shape = DIMS(2, 2, -2, 1);
    OK(narrowcast_cast(context, &x, NULL, &out));
    out.shape = DIMS(2, 2, 0, 1);
    FAILS(narrowcast_cast(context, &x, NULL, &out), NARROWCAST_BAD_SHAPE, "overlap");
    out.shape = DIMS(2, 2, 5, 1);
    FAILS(narrowcast_cast(context, &x, NULL, &out), NARROWCAST_BAD_SHAPE, "12");
    SAME(cache, int16_t, 3, 500, 1, -2, 9, 9, 3, 500);
}

static void other_roundings(const narrowcast_context *context) {
    const float values[] = {-10, 3, 500};
    uint8_t codes[64], later[32], zero_point;
    float x[64], scale, scales[2];
    OK(narrowcast_dynamic_quantize_linear(context, &IN(values, NARROWCAST_FLOAT, 3), &OUT(codes, NARROWCAST_UINT8, 3),
                                          &scale, &zero_point));
    SAME(codes, uint8_t, 0, 7, 255);
    CHECK(scale == 2 && zero_point == 5);
    FAILS(narrowcast_dynamic_quantize_linear(context, &IN(values, NARROWCAST_FLOAT, 3), &OUT(codes, NARROWCAST_UINT8, 3),
                                             NULL, &zero_point), NARROWCAST_BAD_POINTER, "`scale`");

    narrowcast_spec spec;
    OK(narrowcast_infer_dynamic_quantize_linear(&IN(NULL, NARROWCAST_FLOAT16, 3), &spec));
    CHECK(spec.dtype == NARROWCAST_UINT8);
    FAILS(narrowcast_infer_cast_stochastic(&IN(NULL, NARROWCAST_FLOAT, 3), NARROWCAST_INT8, &spec), NARROWCAST_BAD_DTYPE, "int8");

    // Halfway between the codes 0x38 and 0x39.
    for (int index = 0; index < 64; index++) x[index] = 1.0625f;
    OK(narrowcast_cast_stochastic(context, &IN(x, NARROWCAST_FLOAT, 64), NULL, 7, 0, &OUT(codes, NARROWCAST_FLOAT8E4M3FN, 64)));
    OK(narrowcast_cast_stochastic(context, &IN(x, NARROWCAST_FLOAT, 32), NULL, 7, 32, &OUT(later, NARROWCAST_FLOAT8E4M3FN, 32)));
    CHECK(memchr(codes, 0x38, 32) && memchr(codes, 0x39, 32) && !memcmp(codes + 32, later, 32));
    FAILS(narrowcast_cast_stochastic(context, &IN(x, NARROWCAST_FLOAT, 64), NULL, 7, 0, &OUT(codes, NARROWCAST_INT8, 64)),
          NARROWCAST_BAD_DTYPE, "stochastic");

    // The first row gives each column a scale of 1, so that the others round as in the cast.
    narrowcast_scheme columns = NARROWCAST_SCHEME_INIT;
    columns.block = NARROWCAST_BLOCK_ROW;
    columns.has_axis = 1;
    x[0] = x[1] = 448;
    OK(narrowcast_quantize_stochastic(context, &IN(x, NARROWCAST_FLOAT, 16, 2), &columns, NULL, 7, 32,
                                      &OUT(codes, NARROWCAST_FLOAT8E4M3FN, 16, 2), &OUT(scales, NARROWCAST_FLOAT, 1, 2), NULL));
    SAME(scales, float, 1, 1);
    CHECK(codes[0] == 0x7E && !memcmp(codes + 2, later + 2, 30));
}

static void gguf(const narrowcast_context *context) {
    float x[32], back[32], ones[32];
    uint8_t block[18];
    for (int index = 0; index < 32; index++) x[index] = (float)(index % 16 - 8) / 2, ones[index] = 1;
    const narrowcast_tensor values = IN(x, NARROWCAST_FLOAT, 1, 32), bytes = IN(block, NARROWCAST_UINT8, 1, 18);
    narrowcast_spec spec;
    OK(narrowcast_infer_quantize_gguf(&values, NARROWCAST_GGUF_Q4_0, &spec));
    CHECK(spec.dtype == NARROWCAST_UINT8 && spec.shape[1] == 18);
    OK(narrowcast_infer_dequantize_gguf(&bytes, NARROWCAST_GGUF_IQ4_NL, NARROWCAST_FLOAT16, &spec));
    CHECK(spec.dtype == NARROWCAST_FLOAT16 && spec.shape[1] == 32);
    FAILS(narrowcast_infer_quantize_gguf(&values, NARROWCAST_GGUF_Q4_K, &spec), NARROWCAST_BAD_SHAPE, "256");
    FAILS(narrowcast_infer_quantize_gguf(&values, 99, &spec), NARROWCAST_BAD_ARGUMENT, "99");

    const narrowcast_output out = OUT(block, NARROWCAST_UINT8, 1, 18);
    OK(narrowcast_quantize_gguf(context, &values, NARROWCAST_GGUF_Q4_0, NULL, &out));
    SAME(block, uint8_t, 0x00, 0x38, 0x00, 0x11, 0x22);
    OK(narrowcast_quantize_gguf(context, &values, NARROWCAST_GGUF_Q4_0, &IN(ones, NARROWCAST_FLOAT, 32), &out));
    OK(narrowcast_dequantize_gguf(context, &bytes, NARROWCAST_GGUF_Q4_0, &OUT(back, NARROWCAST_FLOAT, 1, 32)));
    CHECK(!memcmp(x, back, sizeof x));
    FAILS(narrowcast_quantize_gguf(context, &values, NARROWCAST_GGUF_Q4_0, &IN(ones, NARROWCAST_FLOAT, 31), &out),
          NARROWCAST_BAD_SHAPE, "importance");

    // The plain scale would be 4 / 7.5, and the values are multiples of 1 / 2.
    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT;
    OK(narrowcast_scheme_named("int4-group", &scheme));
    scheme.scale_rule = NARROWCAST_SCALE_SEARCH;
    OK(narrowcast_quantize(context, &values, &scheme, NULL, &OUT(block, NARROWCAST_INT4, 1, 32), &OUT(back, NARROWCAST_FLOAT, 1, 1), NULL));
    CHECK(back[0] == 4 * 0.95f / 7.5f);
    x[5] = NAN;
    FAILS(narrowcast_quantize_gguf(context, &values, NARROWCAST_GGUF_Q4_0, NULL, &out), NARROWCAST_BAD_ARGUMENT, "element 5");
}

static void plans(const narrowcast_context *context) {
    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT;
    narrowcast_quantize_options options = NARROWCAST_QUANTIZE_OPTIONS_INIT;
    narrowcast_quantize_plan *plan = NULL;
    OK(narrowcast_scheme_named("nvfp4", &scheme));
    FAILS(narrowcast_quantize_plan_new(context, &scheme, NARROWCAST_FLOAT, 32, NULL, &plan), NARROWCAST_BAD_ARGUMENT,
          "tensor_scale");
    options.has_tensor_scale = 1;
    options.tensor_scale = 0.5;
    OK(narrowcast_quantize_plan_new(context, &scheme, NARROWCAST_FLOAT, 32, &options, &plan));

    float x[64], back[64];
    uint8_t codes[32], scales[4];
    size_t codes_size, scales_size;
    for (int index = 0; index < 64; index++) x[index] = (float)(3 << (index / 16));
    OK(narrowcast_quantize_plan_sizes(plan, 2, &codes_size, &scales_size));
    CHECK(codes_size == sizeof codes && scales_size == sizeof scales);
    OK(narrowcast_quantize_rows(plan, x, sizeof x, codes, sizeof codes, scales, sizeof scales));
    CHECK(codes[31] == 0x77 && scales[0] == 0x38 && scales[3] == 0x50);
    OK(narrowcast_dequantize_rows(plan, codes, sizeof codes, scales, sizeof scales, back, sizeof back));
    CHECK(memcmp(x, back, sizeof x) == 0);
    FAILS(narrowcast_quantize_rows(plan, x, sizeof x, codes, 31, scales, 4), NARROWCAST_BAD_SHAPE, "31");
    FAILS(narrowcast_quantize_rows(plan, x, sizeof x, codes, 32, codes, 4), NARROWCAST_OVERLAP, "`scales`");
    FAILS(narrowcast_dequantize_rows(NULL, codes, 32, scales, 4, back, sizeof back), NARROWCAST_BAD_POINTER, "`plan`");
    narrowcast_quantize_plan_free(plan);

    // The second block of each row, where it lies.
    narrowcast_tensor some_codes = IN(codes + 8, NARROWCAST_FLOAT4E2M1, 2, 16);
    narrowcast_tensor some_scales = IN(scales + 1, NARROWCAST_FLOAT8E4M3FN, 2, 1);
    some_codes.strides = (const int64_t[]){32, 1};
    some_scales.strides = (const int64_t[]){2, 1};
    OK(narrowcast_dequantize(context, &scheme, &some_codes, &some_scales, 0.5f, &OUT(back, NARROWCAST_FLOAT, 2, 16)));
    CHECK(back[15] == 6 && back[16] == 24);
}

static void quantization(const narrowcast_context *context) {
    const float values[] = {1.1f, -3, 12, 0, 336, -672}, steps[] = {0.5f, 100};
    const int8_t zeros[] = {1, -1};
    const narrowcast_tensor x = IN(values, NARROWCAST_FLOAT, 2, 3), scale = IN(steps, NARROWCAST_FLOAT, 2),
                            zero = IN(zeros, NARROWCAST_INT8, 2);
    uint8_t codes[6], scales[2];
    float back[6], factor;
    narrowcast_spec spec, scale_spec;

    narrowcast_quantize_linear_options forwards = NARROWCAST_QUANTIZE_LINEAR_OPTIONS_INIT;
    narrowcast_dequantize_linear_options backwards = NARROWCAST_DEQUANTIZE_LINEAR_OPTIONS_INIT;
    const narrowcast_output out = OUT(codes, NARROWCAST_INT8, 2, 3), restored = OUT(back, NARROWCAST_FLOAT, 2, 3);
    const narrowcast_tensor q = IN(codes, NARROWCAST_INT8, 2, 3);
    FAILS(narrowcast_quantize_linear(context, &x, &scale, &zero, &forwards, &out), NARROWCAST_BAD_SHAPE, "[3]");
    forwards.axis = backwards.axis = 0;
    OK(narrowcast_quantize_linear(context, &x, &scale, &zero, &forwards, &out));
    SAME(codes, int8_t, 3, -5, 25, -1, 2, -8);
    OK(narrowcast_dequantize_linear(context, &q, &scale, &zero, &backwards, &restored));
    SAME(back, float, 1, -3, 12, 0, 300, -700);
    OK(narrowcast_infer_quantize_linear(&x, &scale, NULL, &forwards, &spec));
    CHECK(spec.dtype == NARROWCAST_UINT8);
    backwards.output_dtype = NARROWCAST_BFLOAT16;
    OK(narrowcast_infer_dequantize_linear(&q, &scale, &zero, &backwards, &spec));
    CHECK(spec.bytes == 12);
    FAILS(narrowcast_quantize_linear(context, &x, NULL, NULL, NULL, &out), NARROWCAST_BAD_POINTER, "`scale`");
    FAILS(narrowcast_dequantize_linear(context, &q, &IN(back, NARROWCAST_FLOAT, 1), NULL, NULL, &restored),
          NARROWCAST_OVERLAP, "`scale` and `out`");

    narrowcast_scheme scheme = NARROWCAST_SCHEME_INIT;
    OK(narrowcast_infer_quantize(&x, &scheme, &spec, &scale_spec));
    CHECK(spec.dtype == NARROWCAST_FLOAT8E4M3FN && scale_spec.rank == 0);
    FAILS(narrowcast_scheme_named("fp5", &scheme), NARROWCAST_BAD_ARGUMENT, "nvfp4");
    OK(narrowcast_scheme_named("mxfp4", &scheme));
    CHECK(scheme.block == NARROWCAST_BLOCK_GROUP && scheme.block_cols == 32);
    scheme.scale_rule = NARROWCAST_SCALE_CEIL;
    const narrowcast_output fp4 = OUT(codes, NARROWCAST_FLOAT4E2M1, 2, 3);
    OK(narrowcast_quantize(context, &x, &scheme, NULL, &fp4, &OUT(scales, NARROWCAST_FLOAT8E8M0, 2, 1), NULL));
    SAME(scales, uint8_t, 129, 135);

    narrowcast_quantize_options options = NARROWCAST_QUANTIZE_OPTIONS_INIT;
    const narrowcast_output fp8 = OUT(scales, NARROWCAST_FLOAT8E4M3FN, 2, 1);
    OK(narrowcast_scheme_named("nvfp4", &scheme));
    CHECK(scheme.scale_rule == NARROWCAST_SCALE_TWO_LEVEL);
    FAILS(narrowcast_quantize(context, &x, &scheme, NULL, &fp4, &fp8, NULL), NARROWCAST_BAD_POINTER, "tensor_scale");
    OK(narrowcast_quantize(context, &x, &scheme, &options, &fp4, &fp8, &factor));
    CHECK(factor == 0.25f);
    options.has_tensor_amax = 1;
    options.tensor_amax = 2688 * 2;
    OK(narrowcast_quantize(context, &x, &scheme, &options, &fp4, &fp8, &factor));
    OK(narrowcast_dequantize(context, &scheme, &IN(codes, NARROWCAST_FLOAT4E2M1, 2, 3),
                             &IN(scales, NARROWCAST_FLOAT8E4M3FN, 2, 1), factor, &restored));
    SAME(back, float, 1, -3, 12, 0, 336, -672);
    scheme.block_cols = -16;
    FAILS(narrowcast_infer_quantize(&x, &scheme, &spec, &scale_spec), NARROWCAST_BAD_ARGUMENT, "`block_cols` is -16");
    FAILS(narrowcast_infer_quantize(&x, NULL, &spec, &scale_spec), NARROWCAST_BAD_POINTER, "`scheme`");
}

// Large enough for threads, which inherit the settings of the thread that makes them.
static void host_float_settings(narrowcast_context *context) {
    enum { COUNT = 1 << 20 };
    double *wide = malloc(COUNT * sizeof *wide);
    uint32_t *narrow = malloc(COUNT * sizeof *narrow);
    for (int i = 0; i < COUNT; i++) wide[i] = i % 2 ? 0x1p-140 : 1 + 0x1p-30;
    fenv_t before;
    fegetenv(&before);
    fesetround(FE_UPWARD);
#if defined(__x86_64__)
    _mm_setcsr(_mm_getcsr() | 0x8040);  // flush-to-zero and denormals-are-zero
    const unsigned settings = _mm_getcsr() & 0xFFC0;
#endif
    OK(narrowcast_context_set_threads(context, 3));
    const narrowcast_output out = {narrow, COUNT * sizeof *narrow, NARROWCAST_FLOAT, 0, 1, DIMS(COUNT)};
    OK(narrowcast_cast(context, &IN(wide, NARROWCAST_DOUBLE, COUNT), NULL, &out));
    OK(narrowcast_context_set_awake_threads(context, 3));
    OK(narrowcast_cast(context, &IN(wide, NARROWCAST_DOUBLE, COUNT), NULL, &out));
    CHECK(fegetround() == FE_UPWARD);
#if defined(__x86_64__)
    CHECK((_mm_getcsr() & 0xFFC0) == settings);
#endif
    fesetenv(&before);
    int wrong = 0;
    for (int i = 0; i < COUNT; i++) wrong += narrow[i] != (i % 2 ? 0x200u : 0x3F800000u);
    CHECK(wrong == 0);
    free(wide);
    free(narrow);
}

static void a_context_without_the_environment(void) {
    narrowcast_context *context;
    const char *best = NULL;
    for (size_t index = 0; narrowcast_backend_name(index); index++) best = narrowcast_backend_name(index);
    const char *const settings[][2] = {{"scalar", "1"}, {"avx9000", "0"}, {"scalar", "perhaps"}};
    for (int index = 0; index < 3; index++) {
        setenv("NARROWCAST_BACKEND", settings[index][0], 1);
        setenv("NARROWCAST_CHECK", settings[index][1], 1);
        if (index > 0) CHECK(narrowcast_context_new(&context) != NARROWCAST_OK);
        OK(narrowcast_context_new_without_environment(&context));
        CHECK(!strcmp(narrowcast_context_backend(context), best));
        operators(context);
        narrowcast_context_free(context);
    }
    unsetenv("NARROWCAST_BACKEND");
    unsetenv("NARROWCAST_CHECK");
    FAILS(narrowcast_context_new_without_environment(NULL), NARROWCAST_BAD_POINTER, "`context`");
}

#if defined(__SANITIZE_ADDRESS__)
// The sanitizer's allocator then refuses large requests, as that of a host with little memory would.
const char *__asan_default_options(void) { return "allocator_may_return_null=1:max_allocation_size_mb=64"; }

static void refused_allocations(void) {
#define REFUSED(call) FAILS(call, NARROWCAST_OUT_OF_RESOURCES, "could not allocate")
    enum { MANY = 1 << 24, OUTS = 1 << 20 };
    const int64_t one = 1;
    const narrowcast_string word = {"1", 1};
    const narrowcast_tensor x = {SIX, NARROWCAST_FLOAT, 0, 1, DIMS(MANY), DIMS(0)},
                            ones = {&one, NARROWCAST_INT64, 0, 1, DIMS(MANY), DIMS(0)},
                            words = {&word, NARROWCAST_STRING, 0, 1, DIMS(MANY), DIMS(0)};
    size_t count;
    REFUSED(narrowcast_infer_split_to_sequence(&x, &ones, NULL, NULL, 0, &count));
    REFUSED(narrowcast_split_to_sequence_views(&x, NULL, NULL, NULL, MANY, NULL, 0));
    REFUSED(narrowcast_cast_to_strings(NULL, &x, append, NULL));

    uint8_t *bytes = malloc(MANY);
    REFUSED(narrowcast_cast(NULL, &words, NULL, &(narrowcast_output){bytes, MANY, NARROWCAST_UINT8, 0, 1, x.shape}));
    narrowcast_output *outs = malloc(OUTS * sizeof *outs);
    for (int i = 0; i < OUTS; i++) outs[i] = (narrowcast_output){bytes + 4 * i, 4, NARROWCAST_FLOAT, 0, 1, &one};
    const narrowcast_tensor shorter = {SIX, NARROWCAST_FLOAT, 0, 1, DIMS(OUTS), DIMS(0)};
    REFUSED(narrowcast_split_to_sequence_into(NULL, &shorter, NULL, NULL, outs, OUTS));
    free(outs);
    free(bytes);
}
#endif

int main(void) {
    narrowcast_context *context;
    CHECK(!strcmp(narrowcast_last_error(), ""));
    OK(narrowcast_self_test());
    OK(narrowcast_context_new(&context));
    FAILS(narrowcast_context_set_backend(context, "avx9000"), NARROWCAST_BAD_BACKEND, "scalar, baseline");
    FAILS(narrowcast_context_set_backend(context, NULL), NARROWCAST_BAD_POINTER, "`name`");
    FAILS(narrowcast_context_set_executor(context, 2, NULL, NULL), NARROWCAST_BAD_POINTER, "`parallel_for`");
    for (size_t index = 0; narrowcast_backend_name(index); index++) {
        OK(narrowcast_context_set_backend(context, narrowcast_backend_name(index)));
        CHECK(!strcmp(narrowcast_context_backend(context), narrowcast_backend_name(index)));
        for (int checked = 1; checked >= 0; checked--) {
            OK(narrowcast_context_set_checked(context, checked));
            operators(context);
            other_reductions_and_tests(context);
            quantization(context);
            plans(context);
            gguf(context);
            any_scheme(context, "mxfp4", 34);
            any_scheme(context, "gguf:q4_0", 36);
            global_scale(context);
            products(context);
            packed_codes(context);
            searches(context);
            joins(context);
            strided_outputs(context);
            other_roundings(context);
        }
        host_float_settings(context);
    }
    narrowcast_context_free(context);
    operators(NULL);
    inference();
    strings();
    bad_arguments();
    a_context_without_the_environment();
#if defined(__SANITIZE_ADDRESS__)
    refused_allocations();
#endif
    printf("%d passed, %d failed\n", passed, failed);
    return failed != 0;
}
