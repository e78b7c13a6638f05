package hopline.flink.codec;

import java.lang.reflect.Constructor;
import java.lang.reflect.Field;
import java.lang.reflect.ParameterizedType;
import java.lang.reflect.RecordComponent;
import java.lang.reflect.Type;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.function.BiConsumer;
import java.util.function.Function;

/**
 * How the values of one type are written and read. No name or type is written, and a null is always a 0. Jackson's
 * binary formats cost several times the CPU.
 */
record Shape(BiConsumer<Output, Object> write, Function<Input, Object> read) {
    private static final Map<Type, Shape> PLAIN = Map.of(
            long.class,
            new Shape((output, value) -> output.signed((Long) value), Input::signed),
            Long.class,
            new Shape(
                    (output, value) -> {
                        if (present(output, value)) {
                            output.signed((Long) value);
                        }
                    },
                    input -> input.unsigned() == 0 ? null : (Object) input.signed()),
            int.class,
            new Shape((output, value) -> output.signed((Integer) value), input -> (int) input.signed()),
            boolean.class,
            new Shape((output, value) -> output.unsigned((Boolean) value ? 1 : 0), input -> input.unsigned() != 0),
            double.class,
            new Shape(
                    (output, value) -> output.unsigned(Double.doubleToLongBits((Double) value)),
                    input -> Double.longBitsToDouble(input.unsigned())),
            String.class,
            new Shape((output, value) -> output.text((String) value), Input::text));

    private static final ClassValue<Shape> RECORDS = new ClassValue<>() {
        @Override
        protected Shape computeValue(Class<?> type) {
            try {
                return new Components(type).shape();
            } catch (ReflectiveOperationException error) {
                throw new IllegalStateException(error);
            }
        }
    };

    static Shape ofRecord(Class<?> type) {
        return RECORDS.get(type);
    }

    private static Shape of(Type type) {
        if (type instanceof ParameterizedType list && list.getRawType() == List.class) {
            return ofList(of(list.getActualTypeArguments()[0]));
        }
        if (type instanceof Class<?> named && (named.isRecord() || named.isEnum())) {
            return named.isRecord() ? ofRecord(named) : ofEnum(named.getEnumConstants());
        }
        if (!PLAIN.containsKey(type)) {
            throw new IllegalArgumentException("the codec has no shape for " + type);
        }
        return PLAIN.get(type);
    }

    /** The constant's place, from 1. */
    private static Shape ofEnum(Object[] constants) {
        return new Shape(
                (output, value) -> output.unsigned(value == null ? 0 : ((Enum<?>) value).ordinal() + 1), input -> {
                    int place = (int) input.unsigned();
                    return place == 0 ? null : constants[place - 1];
                });
    }

    /** One more than the length, then the elements. */
    private static Shape ofList(Shape element) {
        return new Shape(
                (output, value) -> {
                    List<?> list = (List<?>) value;
                    output.unsigned(list == null ? 0 : list.size() + 1);
                    for (int index = 0; list != null && index < list.size(); index++) {
                        element.write.accept(output, list.get(index));
                    }
                },
                input -> {
                    int length = (int) input.unsigned() - 1;
                    List<Object> list = length < 0 ? null : new ArrayList<>(length);
                    for (int index = 0; index < length; index++) {
                        list.add(element.read.apply(input));
                    }
                    return list;
                });
    }

    private static boolean present(Output output, Object value) {
        output.unsigned(value == null ? 0 : 1);
        return value != null;
    }

    /** A record: a 1, then its components in order. */
    private static final class Components {
        private final Field[] fields;
        private final Shape[] shapes;
        private final Constructor<?> constructor;

        Components(Class<?> type) throws ReflectiveOperationException {
            RecordComponent[] components = type.getRecordComponents();
            Class<?>[] types = new Class<?>[components.length];
            fields = new Field[components.length];
            shapes = new Shape[components.length];
            for (int index = 0; index < components.length; index++) {
                types[index] = components[index].getType();
                shapes[index] = of(components[index].getGenericType());
                fields[index] = type.getDeclaredField(components[index].getName());
                fields[index].setAccessible(true);
            }
            constructor = type.getDeclaredConstructor(types);
            constructor.setAccessible(true);
        }

        Shape shape() {
            return new Shape(this::write, this::read);
        }

        private void write(Output output, Object value) {
            if (!present(output, value)) {
                return;
            }
            try {
                for (int index = 0; index < fields.length; index++) {
                    shapes[index].write.accept(output, fields[index].get(value));
                }
            } catch (IllegalAccessException error) {
                throw new IllegalStateException(error);
            }
        }

        private Object read(Input input) {
            if (input.unsigned() == 0) {
                return null;
            }
            Object[] values = new Object[shapes.length];
            for (int index = 0; index < values.length; index++) {
                values[index] = shapes[index].read.apply(input);
            }
            try {
                return constructor.newInstance(values);
            } catch (ReflectiveOperationException error) {
                throw new IllegalStateException(error);
            }
        }
    }
}
