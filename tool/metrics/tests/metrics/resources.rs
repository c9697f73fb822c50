use wavemeter_metrics::{Descriptor, Limiter, Resources};

const WAVE32: u16 = 1 << 10;
const WGP_MODE: u32 = 1 << 29;

fn descriptor(vgpr_blocks: u32, sgpr_field: u32, code_properties: u16) -> Descriptor {
    let rsrc1 = (vgpr_blocks - 1) | sgpr_field << 6 | WGP_MODE;
    Descriptor {
        rsrc1,
        rsrc3: 15,
        code_properties,
        ..Descriptor::default()
    }
}

fn occupancy(arch: &str, descriptor: Descriptor, workgroup: u32, lds: u32) -> (f64, Limiter) {
    let (slots, simds) = match arch {
        "gfx906" => (10, 4),
        "gfx90a" => (8, 4),
        _ => (16, 2),
    };
    let properties = [
        ("max_waves_per_simd", slots),
        ("simd_per_cu", simds),
        ("lds_size_in_kb", 64),
    ];
    let properties = properties.map(|(name, value)| (name.to_owned(), value));
    let found = Resources::decode(arch, &descriptor)
        .unwrap()
        .occupancy(&properties, workgroup, lds)
        .unwrap();
    (found.waves_per_simd, found.limiter)
}

#[test]
fn register_counts_follow_each_generations_encoding() {
    let registers = |arch, properties| {
        let found = Resources::decode(arch, &descriptor(12, 5, properties)).unwrap();
        (found.vgprs, found.accum_vgprs, found.sgprs, found.wave_size)
    };
    assert_eq!(registers("gfx906", 0), (48, 0, 48, 64));
    assert_eq!(registers("gfx908", 0), (48, 48, 48, 64));
    assert_eq!(registers("gfx90a:xnack-", 0), (64, 32, 48, 64));
    assert_eq!(registers("gfx1030", WAVE32), (96, 0, 128, 32));
    assert_eq!(registers("gfx1201", 0), (48, 0, 128, 64));
    assert_eq!(Resources::decode("cpu", &Descriptor::default()), None);
}

#[test]
fn occupancy_names_the_resource_that_limits_it() {
    let small = descriptor(2, 1, 0);
    assert_eq!(occupancy("gfx906", small, 256, 0), (10.0, Limiter::None));
    assert_eq!(occupancy("gfx906", small, 64, 0), (10.0, Limiter::None));
    assert_eq!(
        occupancy("gfx906", small, 128, 0),
        (8.0, Limiter::WorkGroupSize)
    );
    assert_eq!(
        occupancy("gfx906", small, 1024, 0),
        (8.0, Limiter::WorkGroupSize)
    );
    assert_eq!(occupancy("gfx906", small, 256, 16385), (3.0, Limiter::Lds));
    assert_eq!(occupancy("gfx906", small, 64, 65536), (0.25, Limiter::Lds));
    assert_eq!(
        occupancy("gfx906", descriptor(21, 1, 0), 256, 0),
        (3.0, Limiter::Vgprs)
    );
    assert_eq!(
        occupancy("gfx906", descriptor(2, 11, 0), 256, 0),
        (8.0, Limiter::Sgprs)
    );
    assert_eq!(
        occupancy("gfx90a", descriptor(16, 1, 0), 256, 0),
        (4.0, Limiter::Vgprs)
    );
}

#[test]
fn rdna_has_larger_register_files_and_pairs_of_compute_units() {
    let wide = descriptor(16, 0, WAVE32);
    assert_eq!(occupancy("gfx1030", wide, 128, 0), (8.0, Limiter::Vgprs));
    assert_eq!(occupancy("gfx1100", wide, 128, 0), (10.0, Limiter::Vgprs));
    assert_eq!(
        occupancy("gfx1100", descriptor(12, 0, WAVE32), 128, 0),
        (16.0, Limiter::None)
    );
    let small = descriptor(1, 0, WAVE32);
    assert_eq!(
        occupancy("gfx1030", small, 128, 40_000),
        (3.0, Limiter::Lds)
    );
    let cu_mode = Descriptor {
        rsrc1: small.rsrc1 & !WGP_MODE,
        ..small
    };
    assert_eq!(
        occupancy("gfx1030", cu_mode, 128, 40_000),
        (2.0, Limiter::Lds)
    );
}
